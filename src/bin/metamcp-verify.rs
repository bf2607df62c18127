//! The standalone verifier. With `--no-default-features` it has no async runtime, MCP or HTTP code.

fn main() -> std::process::ExitCode {
    metamcp::verifier_main()
}
