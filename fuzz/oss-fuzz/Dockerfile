# This file is licensed under the Apache License, Version 2.0, as OSS-Fuzz asks of its projects:
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# For OSS-Fuzz's projects/mcxt. Give REPOSITORY the project's public address when submitting it.
FROM gcr.io/oss-fuzz-base/base-builder
ARG REPOSITORY
RUN git clone --depth 1 "${REPOSITORY:?set it to the address of the repository}" mcxt
WORKDIR $SRC/mcxt
RUN cp fuzz/build.sh $SRC/
