//! An MCP server that fails on request. `--help` lists the faults, and [`server`] is the manual.

mod server;

fn main() {
    server::run(std::env::args().skip(1).collect())
}
