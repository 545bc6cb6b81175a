//! The way of every request to a subscription, whether it came over HTTPS or in-process.

use tokio::time::sleep;

use crate::access::Grants;
use crate::entra::Token;
use crate::faults::Hook;
use crate::id::guid;
use crate::message::Request;
use crate::route::{Call, Route};
use crate::world::World;
use crate::{AnsweredBy, ArmError, Fault, JournalEntry, Principal, Reply, Subscription};

/// Azure/azure-resource-manager-rpc `v1.0/common-api-details.md`.
const REQUEST_ID: &str = "x-ms-request-id";
const CORRELATION_ID: &str = "x-ms-correlation-request-id";

pub(crate) enum Outcome {
    Reply(Reply),
    Hang,
    Drop,
}

impl Outcome {
    /// `None` means that the connection is to be closed.
    pub async fn deliver(self) -> Option<Reply> {
        match self {
            Outcome::Reply(reply) => Some(reply),
            Outcome::Hang => std::future::pending().await,
            Outcome::Drop => None,
        }
    }
}

impl Subscription {
    pub(crate) async fn handle(&self, request: Request, token: Option<Token>) -> Outcome {
        let latency = self.world().settings.latency.request;
        if !latency.is_zero() {
            sleep(latency).await;
        }
        let caller = match self.authenticate(&request, token.as_ref()) {
            Ok(caller) => caller,
            Err(refusal) => {
                // The form is quoted in Azure/aks-engine `pkg/engine/tenantid.go`.
                let challenge = format!(
                    r#"Bearer authorization_uri="https://login.windows.net/{}", error="invalid_token""#,
                    self.tenant_id()
                );
                let outcome = Outcome::Reply(refusal.with_header("www-authenticate", challenge));
                self.world().record(
                    &request,
                    token.as_ref().map(|token| &token.principal),
                    &outcome,
                    AnsweredBy::Service,
                );
                return outcome;
            }
        };
        let route = Route::of(&request);
        let triggered =
            self.world()
                .rules
                .trigger(&request, caller, matches!(route, Route::Poll { .. }));
        for fault in &triggered.faults {
            if let Fault::Delay(delay) = fault {
                sleep(*delay).await;
            }
        }
        run(triggered.before).await;
        let outcome = {
            let mut world = self.world();
            let call = Call {
                request: &request,
                route,
                caller,
                grants: Grants::of(caller, &world),
                faults: &triggered.faults,
                endpoint: self.endpoint(),
            };
            let (mut outcome, answered_by) = world.answer(&call);
            if let (Outcome::Reply(reply), Some(id)) = (&mut outcome, &request.id) {
                reply.headers.extend([
                    (REQUEST_ID.into(), id.clone()),
                    (CORRELATION_ID.into(), guid()),
                ]);
            }
            world.record(&request, Some(caller), &outcome, answered_by);
            outcome
        };
        run(triggered.after).await;
        outcome
    }

    fn authenticate<'a>(
        &self,
        request: &Request,
        token: Option<&'a Token>,
    ) -> Result<&'a Principal, Reply> {
        let token = valid_token(request, token)?;
        let is_audience =
            |accepted: &str| accepted.trim_end_matches('/') == token.audience.trim_end_matches('/');
        if !is_audience(self.endpoint())
            && !self
                .world()
                .settings
                .audiences
                .iter()
                .any(|accepted| is_audience(accepted))
        {
            // Reported, with its status, in hashicorp/go-azure-helpers#51.
            let message = format!(
                "The access token was obtained for the wrong audience '{}'.",
                token.audience
            );
            return Err(Reply::gateway_error(
                401,
                "InvalidAuthenticationTokenAudience",
                &message,
            ));
        }
        if token.principal.tenant_id() != self.tenant_id() {
            return Err(ArmError::InvalidAuthenticationTokenTenant.reply(&request.path));
        }
        Ok(&token.principal)
    }
}

pub(crate) fn valid_token<'a>(
    request: &Request,
    token: Option<&'a Token>,
) -> Result<&'a Token, Reply> {
    match token {
        // Reported for a bad token, with its status, in Azure/azure-sdk-for-java#1714. For a
        // missing one ARM says `AuthenticationFailed`: hashicorp/terraform-provider-azurerm#3612.
        None => Err(Reply::gateway_error(
            401,
            "InvalidAuthenticationToken",
            "The access token is missing or invalid.",
        )),
        Some(token) if token.is_expired() => {
            Err(ArmError::ExpiredAuthenticationToken.reply(&request.path))
        }
        Some(token) => Ok(token),
    }
}

/// Off the runtime and outside the lock, so that a hook may block and may use the subscription.
async fn run(hooks: Vec<Hook>) {
    for hook in hooks {
        if let Err(failure) = tokio::task::spawn_blocking(move || hook()).await
            && let Ok(panic) = failure.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

impl World {
    fn answer(&mut self, call: &Call) -> (Outcome, AnsweredBy) {
        let fault = call.faults.iter().find(|fault| fault.decides_reply());
        if matches!(fault, Some(Fault::ErrorAfterEffect(_) | Fault::DropReply)) {
            self.answer_truthfully(call);
        }
        let outcome = match fault {
            None => return self.answer_truthfully(call),
            Some(Fault::Error(error) | Fault::ErrorAfterEffect(error)) => {
                Outcome::Reply(error.reply(&call.request.path))
            }
            Some(Fault::Reply(reply)) => Outcome::Reply(reply.clone()),
            Some(Fault::Hang) => Outcome::Hang,
            Some(_) => Outcome::Drop,
        };
        (outcome, AnsweredBy::Fault)
    }

    fn answer_truthfully(&mut self, call: &Call) -> (Outcome, AnsweredBy) {
        match self.charge(call) {
            Err(throttled) => (Outcome::Reply(throttled), AnsweredBy::Quota),
            Ok(remaining) => {
                let (Ok(mut reply) | Err(mut reply)) = self.serve(call);
                reply.headers.extend(remaining);
                (Outcome::Reply(reply), AnsweredBy::Service)
            }
        }
    }

    fn record(
        &mut self,
        request: &Request,
        caller: Option<&Principal>,
        outcome: &Outcome,
        answered_by: AnsweredBy,
    ) {
        let reply = match outcome {
            Outcome::Reply(reply) => Some(reply),
            Outcome::Hang | Outcome::Drop => None,
        };
        self.journal.push(JournalEntry {
            time: self.clock.now(),
            principal: caller.map(|caller| caller.name().into()),
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.query.clone(),
            status: reply.map(|reply| reply.status),
            code: reply
                .filter(|reply| reply.status >= 400)
                .and_then(Reply::code),
            if_match: request.if_match.clone(),
            request_id: reply.and_then(|it| it.header(REQUEST_ID)).map(Into::into),
            answered_by,
        });
    }
}
