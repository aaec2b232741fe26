# docker compose run --rm witness init --preset 1f916 --name witness.example.org
# docker compose up --detach
#
# The volume holds the key. `docker compose down --volumes` deletes it.
name: witness

services:
  witness:
    build:
      context: .
      dockerfile: Containerfile
    restart: unless-stopped
    init: true # reaps what git and ssh leave running
    stop_grace_period: 1m
    ports:
      - 127.0.0.1:7916:7916 # for a proxy with TLS on this machine
    volumes:
      - data:/var/lib/witness
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    ulimits:
      core: 0

volumes:
  data:
