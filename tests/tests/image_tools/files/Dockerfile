# Each layer does something that an importer can get wrong. The base is busybox or Debian.
FROM scratch
ADD root.tar /
RUN mkdir -p /etc /srv/web /data/kept /data/gone/deep /data/replaced /data/becomes-file /data/real \
    && echo 'web:x:1234:2345::/srv/web:/bin/sh' >>/etc/passwd \
    && printf 'web:x:2345:\nlogs:x:3001:web\n' >>/etc/group \
    && chown 1234:2345 /srv/web \
    && cd /data \
    && for name in kept/file kept/deleted gone/deep/file replaced/old becomes-file/inner becomes-folder \
        original changed-mode; do echo "$name" >$name; done \
    && ln original same-layer-link \
    && ln -s real link-to-folder && ln -s /data/kept/file absolute && ln -s missing dangling
# Deletions, a folder that hides the one below it, and changes of type.
RUN cd /data \
    && rm -r kept/deleted gone replaced becomes-file becomes-folder \
    && mkdir replaced becomes-folder && echo new >replaced/new && echo file >becomes-file \
    && echo through >link-to-folder/file \
    && ln kept/file later-layer-link \
    && chown 7:8 changed-mode && chmod 640 changed-mode
# Modes, owners, special files and awkward names.
RUN cd /data \
    && mkdir gone locked shared sticky && echo secret >locked/file && chmod 0 locked/file locked \
    && chown 1234:3001 shared && chmod 2775 shared && chmod 1777 sticky \
    && echo program >set-id && chown 65534:65534 set-id && chmod 6755 set-id \
    && ln -s set-id owned-link && chown -h 1234:2345 owned-link \
    && mkfifo fifo && touch empty 'with space' 'grüße' \
    && long=$(printf '%0200d' 0) && mkdir -p $long/$long && echo long >$long/$long/$long \
    && ln -s $long/$long/$long long-link && ln $long/$long/$long $long/hard-link \
    && dd if=/dev/zero of=ends-in-zeros bs=1024 count=1024 && seq 200000 >numbers
# A step that changes no file gives an empty layer, or none.
RUN true
COPY --chown=1234:3001 Dockerfile /data/link-to-folder/
ENV GREETING="two words" EMPTY="" EQUATION="a=b" PATH=/opt/bin:/usr/bin:/bin
WORKDIR /srv/web/app
USER web
ENTRYPOINT ["sh", "-c", "echo \"$0\" \"$@\"; id -u; id -g; pwd", "first"]
CMD ["second argument"]
