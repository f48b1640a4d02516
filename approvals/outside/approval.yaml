name: approval
description: The policy for requests from agents that run elsewhere, when they name no other.
for_outside: true
transitions:
  - {state: INIT,   event: task_received,   next: REVIEW}
  - {state: REVIEW, event: approve,         next: "@completed"}
  - {state: REVIEW, event: reject,          next: "@cancelled"}
  - {state: REVIEW, event: request_changes, next: "@cancelled"}
  - {state: REVIEW, event: timeout,         next: "@cancelled"}
states:
  REVIEW:
    deadline: 7d
    approval:
      editable: ["*"]
