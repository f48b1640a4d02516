transitions:
  - {state: INIT, event: task_received, next: GATE}
  - {state: GATE, event: approve, next: REFUND}
  - {state: REFUND, event: refunded, action: refund, next: "@completed"}
