# RATEWELL_TOKEN=your-secret docker compose -f deploy/compose.yaml up
services:
  ratewell:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      RATEWELL_TOKEN: ${RATEWELL_TOKEN:?set a token}
      RATEWELL_STORE: redis://redis
      RATEWELL_RULES: /etc/ratewell/rules.yaml
      RATEWELL_GATEWAY_LISTEN: 0.0.0.0:8081
    # The folder, not the file, so that a file saved by a rename is seen.
    volumes: ["../examples:/etc/ratewell:ro", "spool:/tmp"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    depends_on: [redis]
  redis:
    image: redis:8
    # Quotas last a month, and overrides for good.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
volumes:
  redis:
  spool:
