//! Compressed answers. An API server compresses those of over 128 kB.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use http::Response;
use http::header::CONTENT_ENCODING;

use crate::cluster::Error;

/// A small answer must not be able to fill the memory.
const LONGEST: u64 = 1 << 30;

pub fn decoded(response: Response<Bytes>) -> Result<Response<Bytes>, Error> {
    if response.headers().get(CONTENT_ENCODING).is_none_or(|encoding| encoding != "gzip") {
        return Ok(response);
    }
    let mut body = Vec::new();
    match GzDecoder::new(&response.body()[..]).take(LONGEST).read_to_end(&mut body) {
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
