# For OSS-Fuzz's projects/mcxt. Whoever submits it fills in the three empty fields.
homepage: ""
main_repo: ""
primary_contact: ""
language: c
fuzzing_engines:
  - libfuzzer
  - afl
sanitizers:
  - address
  - undefined
  - memory
