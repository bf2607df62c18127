fn main() -> std::process::ExitCode {
    metamcp::main()
}
