ARG BUILDER=docker.io/library/golang:1.26

# The builder runs natively and cross-compiles, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
# Tests set these two, so that they can use the packages that are compiled already.
ARG SOURCE_DIR=/src
ARG TRIMPATH=-trimpath
WORKDIR $SOURCE_DIR
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG TARGETVARIANT
ARG VERSION=0.3.0
RUN --mount=type=cache,target=/root/.cache/go-build \
    if [ "$TARGETARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi; \
    CGO_ENABLED=0 GOOS=linux GOARCH="$TARGETARCH" go build $TRIMPATH -tags grpcnotrace \
      -ldflags "-s -w -X github.com/nodefit/nodefit/internal/version.Version=$VERSION" \
      -o /out/ ./cmd/nodefit-...

FROM scratch
ARG VERSION=0.3.0
LABEL org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/nodefit-plugin"]
