"""The tests are small queries in short-lived JVMs, which go mostly on loading and compiling."""

JAVA_OPTIONS = " ".join(
    [
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=256m",  # the level above cuts it to 48, and compiling stops
        "-XX:+UseSerialGC",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",
        "-XX:+UseTransparentHugePages",
    ]
)
