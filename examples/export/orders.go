package main

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver
)

// schema gives a new database 500 orders for each of three tenants.
const schema = `
create table if not exists orders (id integer primary key, tenant text not null, status text not null, cents integer not null);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500)
insert into orders
select i, case i % 3 when 0 then 'demo' when 1 then 'acme' else 'globex' end, iif(i % 10 = 0, 'refunded', 'paid'), 100 + i
from n where not exists (select 1 from orders)`

func openOrders(ctx context.Context, file string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", file+"?_pragma=busy_timeout(10000)")
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file, err), db.Close())
	}
	return db, nil
}

// A selection is the orders of one export. Those placed after it began are left out.
type selection struct {
	Tenant, Status string
	Rows           int
	LastID         int64
}

const selected = ` from orders where tenant = ? and ? in ('all', status)`

func selectOrders(ctx context.Context, db *sql.DB, tenant, status string) (selection, error) {
	s := selection{Tenant: tenant, Status: status}
	err := db.QueryRowContext(ctx, `select count(*), coalesce(max(id), 0)`+selected, tenant, status).Scan(&s.Rows, &s.LastID)
	return s, err
}

// A batch is what one file holds.
type batch struct {
	Rows          int
	Cents, LastID int64
}

func writeBatch(ctx context.Context, db *sql.DB, s selection, after int64, size int, file string) (batch, error) {
	rows, err := db.QueryContext(ctx, `select id, status, cents`+selected+` and id > ? and id <= ? order by id limit ?`,
		s.Tenant, s.Status, after, s.LastID, size)
	if err != nil {
		return batch{}, err
	}
	defer rows.Close()
	b := batch{LastID: s.LastID} // which ends the export, if the rest was deleted meanwhile
	records := [][]string{{"id", "status", "cents"}}
	for rows.Next() {
		var status string
		var cents int64
		if err := rows.Scan(&b.LastID, &status, &cents); err != nil {
			return batch{}, err
		}
		b.Rows, b.Cents = b.Rows+1, b.Cents+cents
		records = append(records, []string{fmt.Sprint(b.LastID), status, fmt.Sprint(cents)})
	}
	if err := rows.Err(); err != nil {
		return batch{}, err
	}
	return b, replaceFile(file, records)
}

// replaceFile writes a file whole or not at all. A step that was running at a
// crash runs again, and must then leave the same as one run would.
func replaceFile(file string, records [][]string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(file), ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(csv.NewWriter(draft).WriteAll(records), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), file)
}
