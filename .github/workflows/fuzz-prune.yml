# ClusterFuzzLite: prunes the corpus daily. It can't be a job of fuzz.yml, since both upload each
# corpus under the same name, and a run keeps only one artifact of a name.
name: fuzz-prune
on:
  schedule:
    - cron: "17 14 * * *"
  workflow_dispatch:
permissions: read-all
jobs:
  prune:
    runs-on: ubuntu-latest
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c
          github-token: ${{ secrets.GITHUB_TOKEN }}
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          github-token: ${{ secrets.GITHUB_TOKEN }}
          mode: prune
          fuzz-seconds: 600
