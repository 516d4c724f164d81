FROM gcr.io/oss-fuzz-base/base-builder:v1
COPY . $SRC/mcxt
WORKDIR $SRC/mcxt
COPY fuzz/build.sh $SRC/
