//! Uses the standard library's sockets. Its instance is kept, so a connection can outlive a call.

#[toolcrib_sdk::plugin(keep_instance)]
mod sockets {
    use std::io::{Read, Write, read_to_string};
    use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};

    use toolcrib_sdk::Result;

    /// Reads the server's first byte, sends `text` `times` times, and reads to the end.
    #[tool]
    fn talk(host: &str, port: u16, text: &str, #[arg(default = 1)] times: usize) -> Result<String> {
        let mut socket = TcpStream::connect((host, port))?;
        socket.read_exact(&mut [0])?;
        socket.write_all(text.repeat(times).as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        Ok(read_to_string(socket)?)
    }

    /// Opens `count` connections, and with `keep` leaves them open.
    #[tool]
    fn open(host: &str, port: u16, count: u32, keep: bool) -> Result<()> {
        for _ in 0..count {
            let mut socket = TcpStream::connect((host, port))?;
            socket.read_exact(&mut [0])?;
            if keep {
                std::mem::forget(socket);
            }
        }
        Ok(())
    }

    #[tool]
    fn listen() -> Result<()> {
        Ok(TcpListener::bind("127.0.0.1:0").map(drop)?)
    }

    #[tool]
    fn udp() -> Result<()> {
        Ok(UdpSocket::bind("127.0.0.1:0").map(drop)?)
    }
}
