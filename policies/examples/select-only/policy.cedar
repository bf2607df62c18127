// A function can read any table or write, so the functions are listed too.
@id("select-only")
@reason("Only SELECT is allowed, on orders and products, with a few plain functions.")
permit (principal, action == Action::"call", resource == Tool::"db/query")
when {
  context.args has sql &&
  context.args.sql.kinds == ["select"] &&
  ["orders", "products", "public.orders", "public.products"].containsAll(context.args.sql.tables) &&
  ["avg", "coalesce", "count", "lower", "max", "min", "sum"].containsAll(context.args.sql.functions)
};
