//! A web server that lives as long as its handle.

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::web::{self, Routes};

pub struct Mock {
    pub origin: String,
    _runtime: Runtime,
}

impl Mock {
    pub fn start(routes: impl Routes) -> Result<Self> {
        let runtime = Runtime::new()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let origin = format!("http://{}", listener.local_addr()?);
        runtime.spawn(web::serve(listener, routes));
        Ok(Self {
            origin,
            _runtime: runtime,
        })
    }
}
