# From the repository's root: docker build -f deploy/Dockerfile -t agentbus .

# The full image has a compiler, for platforms that SQLite has no ready binary for.
FROM node:22-bookworm AS build
WORKDIR /src
COPY . .
RUN npm ci --ignore-scripts && npm run build && npm pack --ignore-scripts
WORKDIR /opt/agentbus
RUN echo '{"private": true}' > package.json && npm install --omit=dev --no-audit /src/agentbus-*.tgz
RUN cd node_modules/better-sqlite3 && rm -rf deps src build/Release/obj build/Release/obj.target build/Release/*.a
RUN find node_modules -type f \( -name '*.map' -o -name '*.d.ts' -o -name '*.d.mts' -o -name '*.d.cts' \) -delete

FROM node:22-bookworm-slim
COPY --from=build /opt/agentbus /opt/agentbus
RUN ln -s /opt/agentbus/node_modules/.bin/agentbus /usr/local/bin/agentbus \
 && install -d -o 1000 -g 1000 -m 700 /var/lib/agentbus
ENV AGENT_BUS_HOME=/var/lib/agentbus AGENT_BUS_HOST=0.0.0.0 NODE_ENV=production
USER 1000:1000
VOLUME /var/lib/agentbus
EXPOSE 7600
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s --retries=4 \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.AGENT_BUS_PORT || 7600}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["agentbus"]
CMD ["serve"]
