exports_files(["bazelw"])
