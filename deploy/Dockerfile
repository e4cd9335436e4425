# From the repository's root: docker build -f deploy/Dockerfile -t troupe .

FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags=-s -o /troupe ./cmd/troupe

# Tools run in this image. Build on it to add what your projects need.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 troupe \
    && useradd --no-log-init --uid 10001 --gid troupe --create-home troupe \
    && install -d -o troupe -g troupe /data /workspaces
COPY --from=build /troupe /usr/local/bin/troupe
COPY deploy/Dockerfile.entrypoint /usr/local/bin/troupe-entrypoint
USER 10001:10001
ENV HOME=/home/troupe TROUPE_DATA=/data/troupe
WORKDIR /workspaces
VOLUME /data
EXPOSE 4096
# tini reaps orphans, and passes signals to the entry point and the host. The keeper and its
# commands are in other process groups.
ENTRYPOINT ["tini", "-g", "--", "troupe-entrypoint"]
CMD ["serve", "--hostname", "0.0.0.0"]
