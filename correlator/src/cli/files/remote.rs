//! The custodian in the keeper, and the way to it.

use std::{fs::File, io, os::fd::AsFd};

use anyhow::Result;

use super::custodian::Custodian;
use crate::{
    keeper::{Channel, Errand},
    output::{
        custody::{Answer, Custody, Request, Serve},
        pem,
    },
};

/// From now on `custody` asks the keeper that is given the errand.
pub fn hand_over(mut custodian: Custodian, custody: &Custody) -> Result<Errand> {
    let (channel, keepers_end) = Channel::pair()?;
    custody.replace(Box::new(Remote(channel)));
    pem::fall_back_on(custody.clone());
    let descriptors = custodian.descriptors();
    let serve = move |channel: &Channel| {
        while let Some(request) = channel.next_request() {
            match custodian.serve(request) {
                Ok(Answer { file, text }) => {
                    channel.answer(Ok(text), file.as_ref().map(AsFd::as_fd).as_slice());
                }
                Err(error) => channel.answer::<()>(Err(error.into()), &[]),
            }
        }
    };
    Ok(Errand { channel: keepers_end, descriptors, serve: Box::new(serve) })
}

struct Remote(Channel);

impl Serve for Remote {
    fn serve(&mut self, request: Request) -> io::Result<Answer> {
        let answer = self.0.tell(&request).and_then(|()| self.0.await_answer());
        let (text, descriptors) = answer.map_err(|error| io::Error::other(format!("{error:#}")))?;
        Ok(Answer { file: descriptors.into_iter().next().map(File::from), text })
    }
}
