//! Compressed answers. An API server compresses those of over 128 kB.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use http::Response;
use http::header::CONTENT_ENCODING;

use crate::cluster::Error;

/// A small answer must not be able to fill the memory.
const LONGEST: u64 = 1 << 30;

pub fn is_compressed<B>(response: &Response<B>) -> bool {
    response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip")
}

/// It ends at the longest that an answer may be.
pub fn reader(body: &[u8], is_compressed: bool) -> Box<dyn Read + '_> {
    if is_compressed { Box::new(GzDecoder::new(body).take(LONGEST)) } else { Box::new(body) }
}

pub fn decoded(response: Response<Bytes>) -> Result<Response<Bytes>, Error> {
    if !is_compressed(&response) {
        return Ok(response);
    }
    let mut body = Vec::new();
    let read = reader(response.body(), true).read_to_end(&mut body);
    match read {
        Ok(length) if (length as u64) < LONGEST => Ok(response.map(|_| body.into())),
        Ok(_) => Err(Error::Garbled("it is longer than 1 GiB".to_owned())),
        Err(cause) => Err(Error::Garbled(format!("it cannot be decompressed: {cause}"))),
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::GzEncoder;

    use super::*;

    #[test]
    fn a_compressed_answer_is_whole_or_an_error() {
        let mut packed = Vec::new();
        GzEncoder::new(&b"{}"[..], Compression::fast()).read_to_end(&mut packed).unwrap();
        let body = |bytes: &[u8]| {
            let response = Response::builder().header(CONTENT_ENCODING, "gzip").body(Bytes::copy_from_slice(bytes));
            decoded(response.unwrap()).map(Response::into_body).ok()
        };
        assert_eq!(body(&packed), Some("{}".into()));
        assert_eq!(body(&packed[..packed.len() - 4]), None);
    }
}
