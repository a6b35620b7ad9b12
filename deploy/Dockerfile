# From the root of the checkout: docker build -f deploy/Dockerfile -t ratewell .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p ratewell-server

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/ratewell /usr/local/bin/
USER 65534:65534
# Beyond loopback it needs RATEWELL_TOKEN, or RATEWELL_NO_AUTH=true.
ENV RATEWELL_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["ratewell"]
CMD ["serve"]
