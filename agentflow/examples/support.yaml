name: support
description: The policy of a support agent that runs elsewhere.
for_outside: true
transitions:
  - {state: INIT,   event: task_received, next: REVIEW}
  - {state: REVIEW, event: approve,       next: "@completed"}
  - {state: REVIEW, event: reject,        next: "@cancelled"}
  - {state: REVIEW, event: timeout,       next: "@cancelled"}
states:
  REVIEW:
    deadline: 7d
    approval:
      editable: [args]
      rules:
        - {when: context.tool == "look_up_order", quorum: 0, repeatable: true}
        - {when: context.tool == "refund" && context.args.euros <= 20, quorum: 0}
        - {when: context.tool == "close_account", refuse: Only a person may close an account.}
