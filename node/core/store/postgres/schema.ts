// docs/architecture.md says how these tables are used.

/**
 * A commit is one statement, so a replica that is paused holds no lock. Commits take turns on the row of `head`, which
 * is what numbers the logs without gaps. The caller has checked its expectations as of the version `since`, and they
 * still hold unless a later commit wrote a key that it read.
 */
const COMMIT = `
create function commit_group(
  since bigint, reads text[], keys text[], starts int[], lengths int[], bytes bytea, terms text[], gone text[],
  counters text[], amounts numeric[], places int[], touched text[], out made bigint, out sums text[]
) language plpgsql as $$
declare
  latest bigint;
  sum numeric;
begin
  select version into latest from head for no key update;
  if latest <> since then
    if latest - since <> (select count(*) from changes where version > since) or exists (
      select from changes c, unnest(c.keys) k where c.version > since and k in (select unnest(reads))
    ) then return; end if;
  end if;
  sums := '{}';
  for at in 1 .. cardinality(counters) loop
    sum := amounts[at] + coalesce((select encode(value, 'escape')::numeric from entries where key = counters[at]), 0);
    sums[at] := sum;
    if sum = 0 then gone := gone || counters[at]; end if;
  end loop;
  -- An entry of a log comes with its prefix as its key, and its distance from the log's new head as its place.
  for at in 1 .. cardinality(places) / 2 loop
    keys[at] := keys[at] || lpad((sums[places[2 * at - 1]]::bigint - places[2 * at])::text, 16, '0');
  end loop;
  insert into entries
    select k, substring(bytes from s for l), array_to_tsvector(string_to_array(t, ' '))
      from unnest(keys, starts, lengths, terms) as u(k, s, l, t)
    union all
    select k, decode(s, 'escape'), null from unnest(counters, sums) as u(k, s) where s <> '0'
    on conflict (key) do update set value = excluded.value, words = excluded.words;
  delete from entries where key = any(gone);
  made := latest + 1;
  update head set version = made;
  insert into changes values (
    made, now(), keys[cardinality(places) / 2 + 1 :] || gone || counters || keys[: cardinality(places) / 2] || touched
  );
  perform pg_notify(current_schema(), made::text);
end $$;`

export const TABLES = `
create table head (version bigint not null) with (fillfactor = 10);
insert into head values (0);
create table entries (key text collate "C" primary key, value bytea not null, words tsvector)
  with (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
create index on entries using gin (words) where words is not null;
create table changes (version bigint primary key, at timestamptz not null, keys text[] not null);
alter table changes alter keys set storage external, set (toast_tuple_target = 8160);
create table blobs (name text collate "C", start bigint, bytes bytea not null, primary key (name, start));
alter table blobs alter bytes set storage external;
${COMMIT}`

/** Plans are kept for a connection's life, and one made while the tables were empty would scan them for good. */
export const SESSION = `
set enable_seqscan = off; set jit = off; set plan_cache_mode = force_generic_plan; set bytea_output = hex;
set default_transaction_isolation = 'read committed';
select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';`
