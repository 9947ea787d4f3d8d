# From the root of a checkout: docker build --file docker/Dockerfile --tag anp-node .
FROM node:24-bookworm-slim AS build
WORKDIR /opt/anp-node
COPY . .
# The native modules ship built, so no install script runs and no compiler is needed.
RUN npm ci --ignore-scripts --no-audit \
 && npm run build \
 && npm prune --omit=dev --ignore-scripts --no-audit \
 && find dist node_modules -type f \( -name '*.map' -o -name '*.d.ts' -o -name '*.d.mts' -o -name '*.d.cts' \) -delete

FROM node:24-bookworm-slim
# An init reaps the processes of command handlers that the node has killed.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends tini \
 && rm -rf /var/lib/apt/lists/*
RUN install -d -o 1000 -g 1000 -m 700 /data \
 && ln -s /opt/anp-node/dist/cli/main.js /usr/local/bin/anp-node
WORKDIR /opt/anp-node
COPY --from=build /opt/anp-node/node_modules node_modules
COPY --from=build /opt/anp-node/dist dist
COPY package.json LICENSE docker/entrypoint.sh ./
USER 1000:1000
WORKDIR /data
ENV ANP_NODE_HOME=/data ANP_NODE_HOST=0.0.0.0
VOLUME /data
EXPOSE 7400
HEALTHCHECK --interval=30s --start-period=30s CMD ["anp-node", "status"]
ENTRYPOINT ["tini", "--", "/opt/anp-node/entrypoint.sh"]
CMD ["start"]
