//! The server, which has a task for each connection.

use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{certificate, input_closes, provider};

pub async fn serve() -> Result<()> {
    let chain = vec![CertificateDer::from_pem_file(certificate("server.pem")?)?];
    let key = PrivateKeyDer::from_pem_file(certificate("server.key")?)?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("https://{}/mcp", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve_connection(acceptor.clone(), socket));
        }
    });
    Ok(input_closes().await?)
}

async fn serve_connection(acceptor: TlsAcceptor, socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    let stream = TokioIo::new(acceptor.accept(socket).await?);
    let builder = auto::Builder::new(TokioExecutor::new());
    builder.serve_connection(stream, service_fn(answer)).await.map_err(anyhow::Error::from_boxed)
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let call: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
    let mut response = Response::builder().header("content-type", "application/json");
    let result = if call["method"] == "initialize" {
        response = response.header("mcp-session-id", fastrand::u64(..));
        json!({"protocolVersion": call["params"]["protocolVersion"]})
    } else {
        json!({"content": [{"type": "text", "text": call["params"]["arguments"]["message"]}]})
    };
    Ok(response.body(format!(r#"{{"result":{result},"jsonrpc":"2.0","id":{}}}"#, call["id"]).into())?)
}
