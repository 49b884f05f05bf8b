// Bazel's reference worker, which the tests of the build farm start. Java 22 and later run it from its source.
export const apt = ['bazel-bootstrap-data', 'bazel-bootstrap-source', 'util-linux', 'mount', 'strace'];

export const conda = { java: ['openjdk=25'] };
