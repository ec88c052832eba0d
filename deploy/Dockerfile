# From the repository's root: docker build -f deploy/Dockerfile -t leat .
FROM golang:1.27-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /leat ./cmd/leat

FROM debian:trixie-slim
# redis-server is the managed Redis, which leat starts when --redis is not set.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 65532 -g 65532 -m 700 /data
COPY --from=build /leat /usr/local/bin/leat
USER 65532:65532
# On these addresses leat starts only with authentication or --allow-anonymous.
ENV LEAT_LISTEN=0.0.0.0:7450 LEAT_HTTP_LISTEN=0.0.0.0:7451 LEAT_DATA_DIR=/data LEAT_LOG_FORMAT=json
VOLUME /data
EXPOSE 7450 7451
ENTRYPOINT ["leat"]
CMD ["serve"]
