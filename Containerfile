# For a container engine. .ci/image makes a smaller image from a built binary, without one.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
RUN cargo build --release --locked --package downshift --bin downshift

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/downshift /usr/bin/downshift
COPY LICENSE /usr/share/doc/downshift/
USER 65532:65532
ENTRYPOINT ["/usr/bin/downshift"]
