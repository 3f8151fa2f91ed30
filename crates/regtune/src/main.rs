fn main() -> std::process::ExitCode {
    regtune::run_command_line()
}
