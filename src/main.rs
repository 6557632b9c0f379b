fn main() -> std::process::ExitCode {
    mcpmoat::main()
}
