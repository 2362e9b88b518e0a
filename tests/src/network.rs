//! Two network namespaces that a test makes, with address translation between them. The machine's own is untouched.

use crate::{Process, Program, shell};

/// Where a client finds the server, on its own loopback, as with a port that Docker publishes.
const PUBLISHED: &str = "127.0.0.1:8080";

/// Each namespace lasts as long as the process that holds it.
pub struct Network {
    client: Process,
    server: Process,
}

impl Network {
    pub fn make() -> Self {
        let [client, server] = [(); 2].map(|()| {
            let holder =
                Program::new("unshare").arg("--net").followed_by(shell("echo made; read line")).start();
            assert_eq!(holder.read_line(), "made");
            holder
        });
        let link = format!("ip link add wire type veth peer name wire netns {}", server.pid());
        inside(&client, shell(&link)).run().has_code(0);
        for (holder, address) in [(&client, "10.77.0.1"), (&server, "10.77.0.2")] {
            let script = format!(
                "ip link set lo up && ip address add {address}/24 dev wire && ip link set wire up &&
                 echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"
            );
            inside(holder, shell(&script)).run().has_code(0);
        }
        Self { client, server }
    }

    pub fn at_client(&self, program: Program) -> Program {
        inside(&self.client, program)
    }

    pub fn at_server(&self, program: Program) -> Program {
        inside(&self.server, program)
    }

    /// Gives the client's URL for a server on loopback. Both addresses and both ports are changed on the way.
    pub fn publish(&self, url: &str) -> String {
        let (host, port) = url.rsplit_once(':').expect("a URL with a port");
        let at_client =
            "chain output { type nat hook output priority -100; tcp dport 8080 dnat to 10.77.0.2:80; }
             chain postrouting { type nat hook postrouting priority 100; oif wire masquerade fully-random; }";
        let at_server = format!(
            "chain prerouting {{ type nat hook prerouting priority -100; tcp dport 80 dnat to 127.0.0.1:{port}; }}"
        );
        for (holder, chains) in [(&self.client, at_client), (&self.server, &at_server)] {
            inside(holder, Program::new("nft").arg(format!("table ip nat {{\n{chains}\n}}")))
                .run()
                .has_code(0);
        }
        host.replace("127.0.0.1", PUBLISHED)
    }
}

fn inside(holder: &Process, program: Program) -> Program {
    Program::new("nsenter").arg(format!("--net=/proc/{}/ns/net", holder.pid())).followed_by(program)
}
