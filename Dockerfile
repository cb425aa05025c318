# The callstead command, or with --build-arg PACKAGE=./your/main any program that calls cli.Main.
FROM golang:1.26 AS build
ARG PACKAGE=./cmd/callstead
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /callstead "$PACKAGE" \
 && mkdir -p /folders/data /folders/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /folders/ /
COPY --from=build /callstead /callstead
USER 65532:65532
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/callstead"]
# This refuses to start until CALLSTEAD_TOKENS or CALLSTEAD_OIDC_ISSUER says who may call.
CMD ["serve", "--listen=0.0.0.0:8080", "--data=/data"]
