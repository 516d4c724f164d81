exports_files(["mcxt_gdb.py"])
