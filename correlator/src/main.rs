fn main() -> std::process::ExitCode {
    correlator::main()
}
