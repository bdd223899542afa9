# A web server in an otherwise empty image. From the top of the repository, with Debian's busybox-static:
#
#   cargo build --release && mkdir -p target/image && cp target/release/boundary /bin/busybox target/image
#   docker build --file docs/examples/Dockerfile --tag hello target/image
FROM scratch
COPY boundary busybox /bin/
RUN ["busybox", "sh", "-c", "mkdir /www && echo hello >/www/index.html"]
USER 65534:65534
EXPOSE 8080

# `docker stop` sends KILL after 10 s, so our grace ends just before that.
# For a server that drains its own workers, such as gunicorn, add "--stop-order", "main-first".
ENTRYPOINT ["boundary", "run", "--grace", "9s", "--"]
CMD ["busybox", "httpd", "-f", "-p", "8080", "-h", "/www"]
