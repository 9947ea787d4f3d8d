// A file of each format. Each `?` stands for a word.
const UUID = '0190f3a2-7b1c-7d4e-8f00-123456789abc'
const message = {
  role: 'user',
  content: [
    { type: 'text', text: '?' },
    { type: 'reasoning', reasoning: '?' },
  ],
  created_at: '2025-01-01T00:00:00',
}
export const SHAPES: Record<string, [file: string, shape: unknown]> = {
  mem0: [
    'm.json',
    { results: [{ id: '?', memory: '?', userId: '?', categories: ['?'], created_at: '?', metadata: {} }] },
  ],
  memorywire: [
    'w.json',
    {
      request: { agent_id: '?', type: 'episodic', content: '?', source: '?', metadata: {} },
      response: { id: '?' },
    },
  ],
  'mcp-memory': [
    'g.json',
    {
      entities: [{ name: '?', entityType: '?', observations: ['?', { text: '?' }] }],
      relations: [{ from: '?', to: '?', relationType: '?' }],
    },
  ],
  'agent-protocol': [
    's.json',
    {
      items: [{ namespace: ['?'], key: '?', value: { a: '?' } }],
      threads: [{ thread_id: UUID, metadata: {}, values: {}, messages: [message] }],
    },
  ],
  omp: [
    'o.json',
    {
      manifest: { origin: '?' },
      memories: [
        {
          identifier: '?',
          body: '?',
          checksum: '?',
          scope: ['?'],
          provenance: [{ id: '?', kind: 'human' }],
          evidence: ['?', { ref: '?' }],
          links: [{ rel: 'supersedes', target: '?' }],
        },
      ],
      tombstones: [{ identifier: UUID, checksum: '?' }],
    },
  ],
  'letta-af': [
    'a.af',
    {
      agents: [
        {
          id: 'agent-0',
          name: '?',
          system: '?',
          block_ids: ['block-0'],
          secrets: { A: '?' },
          messages: [{ role: 'system', content: '?' }, message],
          llm_config: {},
        },
      ],
      blocks: [{ id: 'block-0', label: '?', value: '?' }],
      tools: [{ id: 'tool-0', name: '?' }],
      sources: [{ id: 'source-0', name: '?' }],
      files: [{ id: 'file-0', source_id: 'source-0', content: '?' }],
      skills: [{ name: 'k', files: { 'SKILL.md': '?' } }],
    },
  ],
  'letta-af, version 1': [
    'a.af',
    {
      name: '?',
      system: '?',
      core_memory: [{ label: '?', value: '?' }],
      messages: [message],
      tools: [{ name: '?' }],
      tags: [{ tag: '?' }],
      tool_exec_environment_variables: [{ key: '?', value: '?' }],
    },
  ],
  'agent-spec': [
    'p.json',
    {
      component_type: 'Agent',
      name: '?',
      system_prompt: '?',
      tools: [{ component_type: 'ServerTool', name: '?' }],
      llm_config: { component_type: 'C', id: 'c', api_key: '?' },
    },
  ],
  'agent-format': [
    'a.agf.yaml',
    {
      schema_version: '1.0.0',
      metadata: { id: '?' },
      action_space: { local_tools: [{ alias: '?' }] },
      execution_policy: { config: { instructions: '?' } },
    },
  ],
  markdown: ['MEMORY.md', { name: '?', description: '?', tags: ['?'], metadata: { type: '?' } }],
  'omp-folder': ['MEMORY.md', { identifier: '?', title: '?', provenance: [{ id: '?', kind: 'agent' }] }],
  'agent-skills': ['SKILL.md', { name: 'k', description: '?', 'allowed-tools': '?', metadata: { a: '?' } }],
}
