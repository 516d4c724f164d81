"""Stand-in for rules_java: the rules that are built into Bazel."""

def java_binary(**kwargs):
    # buildifier: disable=native-java-binary
    native.java_binary(**kwargs)

def java_import(**kwargs):
    # buildifier: disable=native-java-import
    native.java_import(**kwargs)

def java_library(**kwargs):
    # buildifier: disable=native-java-library
    native.java_library(**kwargs)

def java_runtime(**kwargs):
    # buildifier: disable=native-java-runtime
    native.java_runtime(**kwargs)

def java_toolchain(**kwargs):
    # buildifier: disable=native-java-toolchain
    native.java_toolchain(**kwargs)
