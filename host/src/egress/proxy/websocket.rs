//! Relays a WebSocket, and masks secrets in the server's messages.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Socket;
use crate::egress::mask::Secrets;

/// The bits of a frame's first byte.
const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const OPCODE: u8 = 0x0f;

const LARGEST_CONTROL_FRAME: u64 = 125;
/// A longer frame is passed on in fragments, so that it is never held whole.
const LARGEST_FRAGMENT: u64 = 1 << 20;

pub async fn relay(
    mut client: impl Socket,
    mut server: impl Socket,
    secrets: Option<&Secrets>,
) -> io::Result<()> {
    let Some(secrets) = secrets else {
        return (tokio::io::copy_bidirectional(&mut client, &mut server).await).map(drop);
    };
    let (mut from_client, to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    tokio::select! {
        sent = tokio::io::copy(&mut from_client, &mut to_server) => sent.map(drop),
        received = mask_frames(BufReader::new(from_server), to_client, secrets) => received,
    }
}

/// A secret may lie across two fragments, so each message is masked as one body and framed anew.
async fn mask_frames(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    secrets: &Secrets,
) -> io::Result<()> {
    let mut message = secrets.masker();
    loop {
        let first = server.read_u8().await?;
        let mut left = match server.read_u8().await? {
            short @ ..126 => short.into(),
            126 => server.read_u16().await?.into(),
            127 => server.read_u64().await?,
            // Only a client may scramble its frames.
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let is_control = first & CONTROL != 0;
        // No extension was offered: a compressed message could not be checked.
        if first & EXTENSIONS != 0 || (is_control && left > LARGEST_CONTROL_FRAME) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // A control frame may come between two fragments.
        let mut control = secrets.masker();
        let masker = if is_control {
            &mut control
        } else {
            &mut message
        };
        let mut opcode = first & OPCODE;
        loop {
            let mut part = vec![0; left.min(LARGEST_FRAGMENT) as usize];
            left -= server.read_exact(&mut part).await? as u64;
            let mut payload = Vec::from(masker.next(&part));
            let last = if left == 0 { first & FINAL } else { 0 };
            if last == FINAL {
                payload.extend(std::mem::replace(masker, secrets.masker()).finish());
            }
            client.write_all(&frame(last | opcode, &payload)).await?;
            client.flush().await?;
            if left == 0 {
                break;
            }
            opcode = 0;
        }
    }
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_be_bytes();
    match payload.len() {
        ..126 => [&[first], &length[7..], payload].concat(),
        126..65536 => [&[first, 126], &length[6..], payload].concat(),
        _ => [&[first, 127], &length[..], payload].concat(),
    }
}
