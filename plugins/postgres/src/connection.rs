//! A session with the server: logging in, and messages in and out.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use toolcrib_sdk::{Error, Result, bail};

use crate::settings::Settings;
use crate::tls;

const READ_SIZE: usize = 32 << 10;
/// The server quotes a bad value whole, however long it is.
const LONGEST_ERROR_FIELD: usize = 2000;

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    /// Sent by the next `receive`.
    pub outgoing: BytesMut,
    incoming: BytesMut,
}

impl Connection {
    pub fn open(settings: &Settings) -> Result<Self> {
        let (host, port) = (settings.host.as_str(), settings.port);
        let connect = || {
            let socket = TcpStream::connect((host, port))?;
            let mut this = Self {
                stream: match settings.uses_tls {
                    true => Box::new(tls::start(socket, settings)?),
                    false => Box::new(socket),
                },
                outgoing: BytesMut::new(),
                incoming: BytesMut::new(),
            };
            this.log_in(settings).map(|()| this)
        };
        connect().map_err(|error| error.context(format!("cannot connect to {host}, port {port}")))
    }

    fn log_in(&mut self, settings: &Settings) -> Result<()> {
        let parameters = [
            ("user", settings.user.as_str()),
            ("database", &settings.database),
            ("client_encoding", "UTF8"),
            ("application_name", "toolcrib"),
        ];
        frontend::startup_message(parameters, &mut self.outgoing)?;
        let password = || {
            let missing = "the server wants a password: set PGPASSWORD, or put it in DATABASE_URL";
            settings
                .password
                .as_deref()
                .map(str::as_bytes)
                .ok_or(missing)
        };
        match self.receive()? {
            Message::AuthenticationOk => {}
            Message::AuthenticationSasl(offer)
                if offer.mechanisms().any(|it| Ok(it == SCRAM_SHA_256))? =>
            {
                self.scram(password()?)?;
            }
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(settings.user.as_bytes(), password()?, body.salt());
                frontend::password_message(hash.as_bytes(), &mut self.outgoing)?;
            }
            Message::AuthenticationCleartextPassword if settings.is_private() => {
                frontend::password_message(password()?, &mut self.outgoing)?;
            }
            Message::AuthenticationCleartextPassword => {
                bail!("the server wants the password as plain text, which needs TLS")
            }
            _ => bail!("the server wants a login other than scram-sha-256, md5 or password"),
        }
        self.until_ready(|_| Ok(()))
    }

    fn scram(&mut self, password: &[u8]) -> Result<()> {
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut self.outgoing)?;
        let Message::AuthenticationSaslContinue(challenge) = self.receive()? else {
            bail!("the server broke off the SCRAM exchange");
        };
        scram.update(challenge.data())?;
        frontend::sasl_response(scram.message(), &mut self.outgoing)?;
        let Message::AuthenticationSaslFinal(proof) = self.receive()? else {
            bail!("the server did not prove that it knows the password");
        };
        Ok(scram.finish(proof.data())?)
    }

    /// Hands over each message, until the server is ready for the next request.
    pub fn until_ready(&mut self, mut take: impl FnMut(Message) -> Result<()>) -> Result<()> {
        loop {
            match self.receive()? {
                Message::ReadyForQuery(_) => return Ok(()),
                message => take(message)?,
            }
        }
    }

    /// The next message. An error of the server's ends the session's use.
    pub fn receive(&mut self) -> Result<Message> {
        self.send()?;
        loop {
            match Message::parse(&mut self.incoming)? {
                Some(Message::ErrorResponse(body)) => return Err(explain(&body)?),
                Some(Message::NoticeResponse(_)) => {}
                Some(message) => return Ok(message),
                None => {
                    let had = self.incoming.len();
                    self.incoming.resize(had + READ_SIZE, 0);
                    match self.stream.read(&mut self.incoming[had..])? {
                        0 => bail!("the server closed the connection"),
                        count => self.incoming.truncate(had + count),
                    }
                }
            }
        }
    }

    fn send(&mut self) -> Result<()> {
        if !self.outgoing.is_empty() {
            self.stream.write_all(&self.outgoing.split())?;
            self.stream.flush()?;
        }
        Ok(())
    }
}

impl Drop for Connection {
    /// The server rolls back either way, but without this it logs a lost client.
    fn drop(&mut self) {
        self.outgoing.clear();
        frontend::terminate(&mut self.outgoing);
        let _ = self.send();
    }
}

fn explain(body: &ErrorResponseBody) -> Result<Error> {
    let fields = body.fields().map(|field| {
        let text = String::from_utf8_lossy(field.value_bytes());
        Ok((field.type_(), format!("{text:.LONGEST_ERROR_FIELD$}")))
    });
    let fields: HashMap<u8, String> = fields.collect()?;
    let mut text = String::new();
    for (key, before, after) in [
        (b'M', "", ""),
        (b'P', ", at character ", ""),
        (b'C', " (SQLSTATE ", ")"),
        (b'D', "\ndetail: ", ""),
        (b'H', "\nhint: ", ""),
    ] {
        if let Some(value) = fields.get(&key) {
            text.extend([before, value, after]);
        }
    }
    const QUERY_CANCELED: &str = "57014";
    if fields.get(&b'C').is_some_and(|code| code == QUERY_CANCELED) {
        text.push_str(
            "\nhint: to give a statement more time, \
             toolcrib grant postgres --env STATEMENT_TIMEOUT=SECONDS",
        );
    }
    Ok(Error::new(text))
}
