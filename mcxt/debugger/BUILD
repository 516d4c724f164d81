exports_files([
    "mcxt_gdb.py",
    "mcxt_layout.py",
])
