# From the repository's root: docker build -f examples/service/Dockerfile -t rota-service .
FROM golang:1.27 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /service ./examples/service && CGO_ENABLED=0 go build -o /rota ./cmd/rota

FROM scratch
# The monitor needs these to verify its webhook.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /service /rota /
USER 65532
ENTRYPOINT ["/service"]
