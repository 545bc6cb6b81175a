//! The gateway's own refusals, with each service's status, code and envelope.
//!
//! Codes are from each API reference's common errors, and from aws/aws-sdk-go
//! aws/request/retryer.go. The envelopes are those that boto/botocore's parsers.py reads.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::json;

use super::AwsCall;
use crate::aws::AwsService::{self, Ec2, Elb, ElbV2, Ram, S3};
use crate::aws::moto::Answer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    UnknownKey,
    Expired,
    Denied,
    Throttled,
    ZoneBusy,
    /// Says that a write to IAM or Route 53 is done.
    Pretended,
    Other(u16, &'static str),
}

impl Refusal {
    pub fn answer(self, service: AwsService) -> (u16, &'static str) {
        match (self, service) {
            (Self::UnknownKey, Ec2) => (401, "AuthFailure"),
            (Self::UnknownKey, S3) => (403, "InvalidAccessKeyId"),
            (Self::UnknownKey, Ram) => (403, "UnrecognizedClientException"),
            (Self::UnknownKey, _) => (403, "InvalidClientTokenId"),
            (Self::Expired, Ec2) => (400, "RequestExpired"),
            (Self::Expired, S3) => (400, "ExpiredToken"),
            (Self::Expired, Ram) => (403, "ExpiredTokenException"),
            (Self::Expired, _) => (403, "ExpiredToken"),
            (Self::Denied, Ec2) => (403, "UnauthorizedOperation"),
            (Self::Denied, Ram) => (403, "AccessDeniedException"),
            (Self::Denied, _) => (403, "AccessDenied"),
            (Self::Throttled, Ec2) => (503, "RequestLimitExceeded"),
            (Self::Throttled, S3) => (503, "SlowDown"),
            (Self::Throttled, Ram) => (429, "ThrottlingException"),
            (Self::Throttled, Elb | ElbV2) => (400, "ThrottlingException"),
            (Self::Throttled, _) => (400, "Throttling"),
            (Self::ZoneBusy, _) => (400, "PriorRequestNotComplete"),
            (Self::Pretended, _) => (200, ""),
            (Self::Other(status, code), _) => (status, code),
        }
    }

    pub fn to(self, call: &AwsCall) -> Answer {
        let (mut status, code) = self.answer(call.service);
        let message = "Refused by the lab.";
        let fields = format!("<Code>{code}</Code><Message>{message}</Message>");
        let mut headers = HeaderMap::new();
        let mut kind = "text/xml";
        let body = match call.service {
            // `ChangeInfo` is in botocore's route53/2013-04-01/service-2.json. IAM's answers are empty.
            _ if self == Self::Pretended => format!(
                "<{0}Response><ChangeInfo><Id>/change/C0</Id><Status>PENDING</Status>\
                 <SubmittedAt>{1}</SubmittedAt></ChangeInfo></{0}Response>",
                call.action, call.time
            ),
            Ec2 => format!(
                "<Response><Errors><Error>{fields}</Error></Errors><RequestID>lab</RequestID></Response>"
            ),
            // S3 checks the permission for each key, and so the request itself succeeds.
            S3 if self == Self::Denied && call.action == "DeleteObjects" => {
                status = 200;
                let error = |key| format!("<Error><Key>{key}</Key>{fields}</Error>");
                let errors: String = call.parts.iter().map(error).collect();
                format!("<DeleteResult>{errors}</DeleteResult>")
            }
            S3 => format!("<Error>{fields}</Error>"),
            Ram => {
                kind = Ram.content_type();
                headers.insert("x-amzn-errortype", HeaderValue::from_static(code));
                json!({"message": message}).to_string()
            }
            _ => format!(
                "<ErrorResponse><Error><Type>Sender</Type>{fields}</Error><RequestId>lab</RequestId></ErrorResponse>"
            ),
        };
        headers.insert("content-type", HeaderValue::from_static(kind));
        Answer {
            status: StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
            headers,
            body,
        }
    }
}
