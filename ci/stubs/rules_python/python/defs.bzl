"""Stand-in for rules_python: Bazel's own packages load these rules, but nothing builds them."""

def py_binary(**_kwargs):
    pass

def py_library(**_kwargs):
    pass

def py_test(**_kwargs):
    pass
