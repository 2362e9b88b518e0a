//! A client and a server whose traffic is fed to the engine.

use crate::feed::{Descriptor, Feed};

/// Each end has the descriptor of the requests, then that of the replies.
pub struct Pipes {
    client: [Descriptor; 2],
    server: Option<[Descriptor; 2]>,
}

impl Pipes {
    /// The server is `None` if it is not observed.
    pub fn new(client: u32, server: Option<u32>, inode: u64, epoch: u32) -> Self {
        let open = |pid| [inode, inode + 1].map(|inode| Descriptor::pipe(pid, inode).in_epoch(epoch));
        Self { client: open(client), server: server.map(open) }
    }

    pub fn ask(&mut self, feed: &mut Feed, request: &[u8]) {
        feed.write(&mut self.client[0], request);
        if let Some([requests, _]) = &mut self.server {
            feed.read(requests, request);
        }
    }

    pub fn answer(&mut self, feed: &mut Feed, reply: &[u8]) {
        if let Some([_, replies]) = &mut self.server {
            feed.write(replies, reply);
        }
        feed.read(&mut self.client[1], reply);
    }

    pub fn call(&mut self, feed: &mut Feed, [request, reply]: &[Vec<u8>; 2]) {
        self.ask(feed, request);
        self.answer(feed, reply);
    }
}

pub struct Connection {
    client: Descriptor,
    server: Option<Descriptor>,
}

impl Connection {
    /// `ports` are the client's and the server's. The server is `None` if it is not observed.
    pub fn new(client: u32, server: Option<u32>, inode: u64, ports: [u16; 2], epoch: u32) -> Self {
        Self {
            client: Descriptor::tcp(client, inode, ports).in_epoch(epoch),
            server: server.map(|pid| Descriptor::tcp(pid, inode + 1, [ports[1], ports[0]]).in_epoch(epoch)),
        }
    }

    pub fn ask(&mut self, feed: &mut Feed, request: &[u8]) {
        feed.write(&mut self.client, request);
        if let Some(server) = &mut self.server {
            feed.read(server, request);
        }
    }

    pub fn answer(&mut self, feed: &mut Feed, reply: &[u8]) {
        if let Some(server) = &mut self.server {
            feed.write(server, reply);
        }
        feed.read(&mut self.client, reply);
    }

    pub fn call(&mut self, feed: &mut Feed, [request, reply]: &[Vec<u8>; 2]) {
        self.ask(feed, request);
        self.answer(feed, reply);
    }

    pub fn close(self, feed: &mut Feed) {
        feed.close(self.client);
        if let Some(server) = self.server {
            feed.close(server);
        }
    }
}
