PRAGMA application_id = 1937007718;
PRAGMA user_version = 1;
CREATE TABLE calls (
    key TEXT NOT NULL UNIQUE,
    server TEXT,
    tool TEXT NOT NULL,
    digest BLOB NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('running', 'answered', 'not_sent', 'unknown')),
    updated INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    run INTEGER NOT NULL,
    idempotency_argument TEXT,
    idempotency_key TEXT,
    task TEXT,
    follows_doubt INTEGER NOT NULL,
    answer TEXT
) STRICT;
INSERT INTO "calls" VALUES('paid',NULL,'charge',X'7D19449EC28D04A4D9B7C955690DCC08BC63E4D58AD65B7D02B4657CA3E30F27','answered',1798554306308,2346245856665127837,4902059393566089969,NULL,NULL,NULL,0,'{"result":{"content":[{"type":"text","text":"charge é"}]}}');
INSERT INTO "calls" VALUES('refused',NULL,'charge',X'270EC86C7816F77C50B17B03A569E55388AAFD1573FE9D0035FB479312E714E7','answered',1798554306327,8438416600048775841,4135335321195580779,NULL,NULL,NULL,0,'{"error":{"server":"fault_server","kind":"server","message":"told to refuse (code -32000)","rpc":{"code":-32000,"message":"told to refuse"}}}');
INSERT INTO "calls" VALUES('lost',NULL,'charge',X'2422F45AB0BCA76EC973B1011E5372DDE300ECA2E8C429845BE1E53DE5FD6451','running',1798554306346,2539814848494805035,3213199679806286847,NULL,NULL,NULL,0,NULL);
