//! The TLS of each runtime is read, at either end, over each version of HTTP, and whenever correlator attaches.

mod go_tools;
mod grpcio;
mod load;
mod mcp;
mod scene;
mod sdk;
mod unread;
mod unusual;

use correlator_tests::{Program, Runtime, bun, deno, in_checkout, installed};
use scene::{Attach, End};

/// For each runtime, a module of six tests, which give it to `$check` with each end and each way to attach.
macro_rules! at_both_ends {
    ($check:path; $($name:ident: $runtime:expr,)*) => {
        $(mod $name {
            use super::*;

            at_both_ends!(@test $check, $runtime, client_under_run, Client, Run);
            at_both_ends!(@test $check, $runtime, client_after_a_late_attach, Client, Late);
            at_both_ends!(@test $check, $runtime, client_with_an_older_connection, Client, Connected);
            at_both_ends!(@test $check, $runtime, server_under_run, Server, Run);
            at_both_ends!(@test $check, $runtime, server_after_a_late_attach, Server, Late);
            at_both_ends!(@test $check, $runtime, server_with_an_older_connection, Server, Connected);
        })*
    };
    (@test $check:path, $runtime:expr, $name:ident, $end:ident, $attach:ident) => {
        #[test]
        #[ignore = "needs root: cargo xtask test"]
        fn $name() {
            $check($runtime, End::$end, Attach::$attach);
        }
    };
}

macro_rules! under_load {
    ($($name:ident: $runtime:expr,)*) => {
        $(#[test]
        #[ignore = "needs root: cargo xtask release-check"]
        fn $name() {
            load::assert_unharmed(&$runtime);
        })*
    };
}

fn bun_1_5() -> Runtime {
    Runtime::javascript(bun("1.5"))
}

fn deno_2_8() -> Runtime {
    Runtime::javascript(deno("deno-2.8/bin/deno"))
}

/// Its `fetch` and its server lack HTTP/2.
fn older_bun(release: &str) -> Runtime {
    Runtime::javascript(bun(release)).speaking(Runtime::HTTP1)
}

fn with_node_api(runtime: Runtime) -> Runtime {
    runtime.env("TEST_NODE_API", "1")
}

fn python(path: &str) -> Runtime {
    Runtime::python(Program::new(installed(path)))
}

fn system_python() -> Runtime {
    Runtime::python(Program::new(in_checkout("target/python/new/bin/python")))
}

#[track_caller]
fn assert_read_over_tls_1_2(observed: Runtime, end: End, attach: Attach) {
    mcp::assert_read_against(Runtime::node().env("TEST_TLS_VERSION", "TLSv1.2"), observed, end, attach);
}

/// Node's client cannot talk to the `node:http2` server of Bun 1.3, observed or not.
#[track_caller]
fn assert_read_against_go(observed: Runtime, end: End, attach: Attach) {
    mcp::assert_read_against(Runtime::built("go-1.26"), observed, end, attach);
}

at_both_ends! {
    mcp::assert_read;
    go_1_26_stripped: Runtime::built("go-1.26-stripped"),
    bun_1_5: bun_1_5(),
    deno_2_8: deno_2_8(),
    rustls_debug: Runtime::rustls_debug(),
    java: Runtime::jetty(Program::new("java")),

    matrix_go_1_26: Runtime::built("go-1.26"),
    matrix_go_1_26_pie: Runtime::built("go-1.26-pie"),
    matrix_go_1_26_pie_stripped: Runtime::built("go-1.26-pie-stripped"),
    matrix_go_1_26_for_debuggers: Runtime::built("go-1.26-for-debuggers"),
    matrix_go_1_26_with_race_detector: Runtime::built("go-1.26-race"),
    matrix_go_1_25: Runtime::built("go-1.25"),
    matrix_go_1_25_stripped: Runtime::built("go-1.25-stripped"),
    matrix_go_1_24: Runtime::built("go-1.24"),
    matrix_go_1_24_stripped: Runtime::built("go-1.24-stripped"),

    matrix_bun_1_5_compiled: Runtime::built("bun-1.5-compiled").env("DO_NOT_TRACK", "1"),
    matrix_bun_1_5_with_node_api: with_node_api(bun_1_5()),
    matrix_bun_1_3: older_bun("1.3"),
    matrix_bun_1_2: older_bun("1.2"),
    matrix_bun_1_2_with_node_http2: with_node_api(older_bun("1.2")).speaking(Runtime::HTTP2),

    matrix_deno_2_8_with_node_api: with_node_api(deno_2_8()),
    matrix_deno_2_9: Runtime::javascript(deno("deno-2.9/deno")),
    matrix_rustls_release: Runtime::built("rustls-release"),
    matrix_rustls_release_stripped: Runtime::built("rustls-release-stripped"),
    matrix_rustls_lto: Runtime::built("rustls-lto"),
    matrix_rustls_lto_stripped: Runtime::built("rustls-lto-stripped"),

    matrix_java_with_sockets: Runtime::java(Program::new("java").arg("-Dsockets=true")).speaking(Runtime::HTTP1),
    matrix_java_25: Runtime::jetty(Program::new(installed("java-25/bin/java"))),

    matrix_node: Runtime::node(),
    matrix_node_24: Runtime::javascript(Program::new(installed("node-24/bin/node"))),
    matrix_python: system_python(),
    matrix_python_3_13: python("python-3.13/bin/python"),
    matrix_python_with_static_openssl: python("python-static/python"),
    matrix_stripped_openssl_3_0: python("python-static/python-stripped-3.0"),
    matrix_stripped_openssl_3_6: python("python-static/python-stripped-3.6"),
    matrix_python_on_musl: python("python-musl/python"),
}

at_both_ends! {
    assert_read_against_go;
    matrix_bun_1_3_with_node_http2: with_node_api(older_bun("1.3")).speaking(Runtime::HTTP2),
}

at_both_ends! {
    grpcio::assert_read;
    grpcio_alone: Runtime::grpcio(),
}

at_both_ends! {
    assert_read_over_tls_1_2;
    matrix_tls_1_2_in_go: Runtime::built("go-1.26-stripped"),
    matrix_tls_1_2_in_bun: bun_1_5(),
    matrix_tls_1_2_in_deno: deno_2_8(),
    matrix_tls_1_2_in_rustls: Runtime::built("rustls-release-stripped"),
    matrix_tls_1_2_in_java: Runtime::jetty(Program::new("java")),
    matrix_tls_1_2_in_node: Runtime::node(),
}

under_load! {
    matrix_load_on_go: Runtime::built("go-1.26-stripped"),
    matrix_load_on_bun: bun_1_5(),
    matrix_load_on_deno: deno_2_8(),
    matrix_load_on_rustls: Runtime::built("rustls-release-stripped"),
    matrix_load_on_grpcio: Runtime::grpcio(),
    matrix_load_on_java: Runtime::jetty(Program::new("java")),
    matrix_load_on_node: Runtime::node(),
    matrix_load_on_python: system_python(),
}
