// Caps the amount of one refund. Policy keeps no state, so this does not limit the sum of many.
//
// These are permits that require the amount. A forbid on large amounts would pass a call that leaves it out.

@id("small-refunds")
@reason("A refund must be in EUR, above 0 and at most 100.")
permit (principal, action == Action::"call", resource == Tool::"payments/refund")
when { context.args has currency && context.args.currency == "EUR" }
when {
  context.args has amount &&
  context.args.amount.greaterThan(decimal("0.0")) &&
  context.args.amount.lessThanOrEqual(decimal("100.0"))
};

@id("finance-refunds")
@reason("Finance may refund up to 5000 EUR.")
permit (principal in Group::"finance", action == Action::"call", resource == Tool::"payments/refund")
when { context.args has currency && context.args.currency == "EUR" }
when {
  context.args has amount &&
  context.args.amount.greaterThan(decimal("0.0")) &&
  context.args.amount.lessThanOrEqual(decimal("5000.0"))
};
