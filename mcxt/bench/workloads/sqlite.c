/*
 * A small shop's work in SQLite, in a new in-memory database each time. SQLite frees every chunk,
 * and the region is never reset. Lookaside and memory statistics are as the package sets them.
 */
#include <sqlite3.h>

#include "mcxt/bench/region.h"

void bench_setup(void) { peer_setup(); }

#ifdef region_usable_size

static Region region;

static void *malloc_hook(int size) { return region_alloc(&region, (size_t)size); }

static void free_hook(void *chunk) { region_free(&region, chunk); }

static void *realloc_hook(void *chunk, int size) {
    return region_resize(&region, chunk, (size_t)size);
}

static int size_hook(void *chunk) { return (int)region_usable_size(chunk); }

static int round_up_hook(int size) { return (size + 7) & ~7; }

static int start_hook(void *unused) {
    (void)unused;
    region_open(&region, KIND_ALLOCSET, 0);
    return SQLITE_OK;
}

static void stop_hook(void *unused) {
    (void)unused;
    region_close(&region);
}

static int add_to_checksum(void *user, int columns, char **values, char **names) {
    uint32_t *checksum = user;
    (void)names;
    for (int i = 0; i < columns; i++)
        for (const char *at = values[i]; at != NULL && *at != '\0'; at++)
            *checksum = *checksum * 31 + (uint8_t)*at;
    return SQLITE_OK;
}

static void execute(sqlite3 *database, const char *sql, uint32_t *checksum) {
    if (sqlite3_exec(database, sql, add_to_checksum, checksum, NULL) != SQLITE_OK)
        worker_fail(sqlite3_errmsg(database));
}

/* As an application that builds its SQL as text: each statement is compiled anew. */
static void place_orders(sqlite3 *database, size_t count, uint32_t *checksum) {
    uint64_t random = 10;
    for (size_t i = 0; i < count; i++) {
        int customer = (int)random_below(&random, 2000);
        int cents = (int)random_below(&random, 100000);
        char *sql = sqlite3_mprintf("INSERT INTO orders(customer, cents, note)"
                                    " VALUES (%d, %d, printf('%%.*c', %d, 'n'));"
                                    "SELECT name, city FROM customers WHERE id = %d",
                                    customer, cents, cents % 200, customer);
        if (sql == NULL)
            worker_fail("out of memory");
        execute(database, sql, checksum);
        sqlite3_free(sql);
    }
}

static const char create_tables[] =
    "PRAGMA temp_store = MEMORY;"
    "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city TEXT);"
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);"
    "WITH RECURSIVE ids(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id < 1999)"
    " INSERT INTO customers SELECT id, 'customer ' || (id * 7919 % 2000), 'city ' || (id % 50)"
    " FROM ids;";

static const char report_and_prune[] =
    "CREATE INDEX orders_by_customer ON orders(customer, cents);"
    "SELECT city, count(*), sum(cents) FROM orders JOIN customers ON customers.id = customer"
    " GROUP BY city ORDER BY 3, 1;"
    "SELECT name, upper(note) || cents FROM orders JOIN customers ON customers.id = customer"
    " ORDER BY name, cents, orders.id;"
    "SELECT a.customer, length(group_concat(b.note)) FROM orders a JOIN orders b"
    " ON a.customer = b.customer AND a.cents < b.cents GROUP BY 1 ORDER BY 1;"
    "UPDATE orders SET note = note || ' shipped' WHERE id % 3 = 0;"
    "DELETE FROM orders WHERE cents < 50000;"
    "DELETE FROM customers WHERE id NOT IN (SELECT customer FROM orders);"
    "SELECT count(DISTINCT note), (SELECT count(*) FROM customers) FROM orders;";

/* `count` orders are placed, indexed, joined, sorted and pruned. */
static void shop(Pass *pass) {
    sqlite3_mem_methods hooks = {malloc_hook,   free_hook,  realloc_hook, size_hook,
                                 round_up_hook, start_hook, stop_hook,    NULL};
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &hooks) != SQLITE_OK)
        worker_fail("SQLite refused the allocator");
    pass->ops_per_batch = 1;
    while (pass_next_batch(pass)) {
        sqlite3 *database;
        if (sqlite3_open(":memory:", &database) != SQLITE_OK)
            worker_fail("can't open a database");
        pass->checksum = 0;
        execute(database, create_tables, &pass->checksum);
        place_orders(database, pass->count, &pass->checksum);
        execute(database, report_and_prune, &pass->checksum);
        sqlite3_close(database);
    }
    sqlite3_shutdown();
}

#endif

const Workload bench_workloads[] = {
#ifdef region_usable_size
    {"shop", {shop}},
#endif
    {NULL, {NULL}},
};
