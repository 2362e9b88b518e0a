//! One end of a conversation is observed, from its start or later, and the other is not.

use correlator_tests::{Certificates, Observer, Program, Report, Runtime, correlator, shell, watch};

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Client,
    Server,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Attach {
    Run,
    Late,
    /// Each client has made one call, and makes one more before its steps.
    Connected,
}

/// A server, and one client for each version of HTTP.
pub struct Scene {
    end: End,
    client: Runtime,
    server: Runtime,
    certificates: Certificates,
    pub versions: &'static [&'static str],
}

impl Scene {
    pub fn new(end: End, observed: Runtime, peer: Runtime) -> Self {
        let (versions, client, server) = match end {
            End::Client => (observed.client_versions, observed, peer),
            End::Server => (observed.server_versions, peer, observed),
        };
        Self { end, client, server, certificates: Certificates::make(), versions }
    }

    /// Each client takes the steps. Every call was encrypted, and was seen at the observed end alone.
    #[track_caller]
    pub fn play(&self, attach: Attach, steps: &str) -> Report {
        let report = match attach {
            Attach::Run => self.under_run(steps),
            Attach::Late => self.under_watch(&format!("pause {steps}")),
            Attach::Connected => self.under_watch(&format!("loop 1 pause loop 1 {steps}")),
        };
        report.check("some calls were read", report.calls.is_empty(), false);
        let ends = [self.end == End::Client, self.end == End::Server];
        for call in &report.calls {
            report.check("the ends", ["client_pid", "server_pid"].map(|field| call[field].is_u64()), ends);
        }
        report.every_call_has("tls", true).check("lost bytes", &report.summary["lost_bytes"], &0.into());
        report
    }

    fn server(&self) -> Program {
        self.certificates.given_to(self.server.server())
    }

    fn client(&self, url: &str) -> Program {
        self.certificates.given_to(self.client.client(url))
    }

    fn clients_in_turn(&self, url: &str, steps: &str) -> Program {
        let versions = self.versions.join(" ");
        shell(&format!(r#"for version in {versions}; do "$@" $version {steps} || exit; done"#))
            .followed_by(self.client(url))
    }

    #[track_caller]
    fn under_run(&self, steps: &str) -> Report {
        if self.end == End::Server {
            let observer = Observer::run(correlator("run"), self.server());
            self.clients_in_turn(&observer.process.read_line(), steps).run().has_code(0);
            return observer.finish_with(0);
        }
        let server = self.server().start();
        let observer = Observer::run(correlator("run"), self.clients_in_turn(&server.read_line(), steps));
        let report = observer.finish_with(0);
        server.finish().has_code(0);
        report
    }

    #[track_caller]
    fn under_watch(&self, steps: &str) -> Report {
        let server = self.server().start();
        let url = server.read_line();
        let start = |version: &&str| self.client(&url).arg(version).args(steps).start();
        let clients: Vec<_> = self.versions.iter().map(start).collect();
        for client in &clients {
            while client.read_line() != "paused" {}
        }
        let observer = Observer::watch(match self.end {
            End::Client => watch(&clients),
            End::Server => watch([&server]),
        });
        for client in clients {
            client.finish().has_code(0);
        }
        server.finish().has_code(0);
        observer.interrupt_with_gaps()
    }
}
