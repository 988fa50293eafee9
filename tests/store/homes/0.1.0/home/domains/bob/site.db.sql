BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE records (
	shelf VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (shelf, "key")
);
INSERT INTO "records" VALUES('enrolled','-----BEGIN CERTIFICATE-----
MIIBZDCCAQmgAwIBAgIUesfGuVHIIybW1BWzw6nNccgfqBcwCgYIKoZIzj0EAwIw
DjEMMAoGA1UECgwDYm9iMB4XDTE3MDEwMzA1NDIwMVoXDTQ2MTIyNzA1NDIwMVow
DjEMMAoGA1UECgwDYm9iMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE8Thr9npt
4m06ynr0bLstl/fb14NrzjwiTlE18vsrYARt6j6LSU9VNEZXq2wp5v/55pYx7hpN
jx0yoDPWItGuW6NFMEMwHQYDVR0OBBYEFGkXX7mGn4DKSslTr8pOlezeBbQkMBIG
A1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgEGMAoGCCqGSM49BAMCA0kA
MEYCIQDHhQL+ZOpiXYQlD+YdlWHter9yjXNao2kh7+ph5y/8QAIhALKJl1Cxz7jT
7HBQEYAkgSNjpFeFIbpRo94gu5ylliZi
-----END CERTIFICATE-----
',CAST('"-----BEGIN CERTIFICATE-----\nMIIBZDCCAQugAwIBAgIUVYNS2uSpNVWvNDVX6Ee8JWK8ykEwCgYIKoZIzj0EAwIw\nDzENMAsGA1UECgwEQGh1YjAeFw0xNzAxMDMwNTQyMDFaFw00NjEyMjcwNTQyMDFa\nMA8xDTALBgNVBAoMBEBodWIwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASnBS5J\nNdOxn+hyj6GFm++6Sotk4UdeRWW24R8LSpBvDlWgNNk63RrslaBcqcUMehu5kBdP\nP4V8aaDPtlznaL9go0UwQzAdBgNVHQ4EFgQUnf8O2y/x5EjxMAY6x+N+13R2Wzkw\nEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMCAQYwCgYIKoZIzj0EAwID\nRwAwRAIgKDdJDaslKxaRGR4+U6RSmfeLAXuYaa+W6y4PzEtgMXECIHszcWACm9hf\nd7DmUZFtbjmY0vKhaGolPeLNaHkfI2Yz\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('claims','data:ids.csv',CAST('"ids"' AS BLOB));
INSERT INTO "records" VALUES('tables','ids',CAST('{"domain":"bob","name":"ids","uri":"ids.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double"},"columns":[{"name":"id"}]}' AS BLOB));
INSERT INTO "records" VALUES('swept','runs',CAST('1798782123.5779014' AS BLOB));
INSERT INTO "records" VALUES('roots','alice',CAST('"-----BEGIN CERTIFICATE-----\nMIIBaDCCAQ2gAwIBAgIUUTZ8GycfJlAM4eXZg/aoK+jH9rUwCgYIKoZIzj0EAwIw\nEDEOMAwGA1UECgwFYWxpY2UwHhcNMTcwMTAzMDU0MjAxWhcNNDYxMjI3MDU0MjAx\nWjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABAAP\nZ4M08liTppJULqS04mA2zwLQjtpK54FGc4BB/rBm3ku5Y6Uv50vspxm1K1b7SEQI\n4RH934ko8ciesFoTT/OjRTBDMB0GA1UdDgQWBBRIfyr3MuGSemRWQd8kqX45c5TO\nSDASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD\nAgNJADBGAiEA8f9pGkZYZdHoELVY0sHJv5QjpIEkpbdGX8ebP3p2LoACIQCq3gK2\np5yU1u3XVpScryzty/3CdQWSxek6REvC+hyIHQ==\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('partners','alice',CAST('{"since":"2027-01-01T05:42:03.668829Z","shown":{"root":"-----BEGIN CERTIFICATE-----\nMIIBaDCCAQ2gAwIBAgIUUTZ8GycfJlAM4eXZg/aoK+jH9rUwCgYIKoZIzj0EAwIw\nEDEOMAwGA1UECgwFYWxpY2UwHhcNMTcwMTAzMDU0MjAxWhcNNDYxMjI3MDU0MjAx\nWjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABAAP\nZ4M08liTppJULqS04mA2zwLQjtpK54FGc4BB/rBm3ku5Y6Uv50vspxm1K1b7SEQI\n4RH934ko8ciesFoTT/OjRTBDMB0GA1UdDgQWBBRIfyr3MuGSemRWQd8kqX45c5TO\nSDASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD\nAgNJADBGAiEA8f9pGkZYZdHoELVY0sHJv5QjpIEkpbdGX8ebP3p2LoACIQCq3gK2\np5yU1u3XVpScryzty/3CdQWSxek6REvC+hyIHQ==\n-----END CERTIFICATE-----\n","gateway":"http://127.0.0.1:13912"}}' AS BLOB));
INSERT INTO "records" VALUES('withheld','32e0d5097702562c-0-1.2',CAST('{"at":1798782124.3231905,"reason":{"code":"Note","message":"ran ECDH on Curve25519 with the built-in engine; read 2 rows, skipped 0 with an empty key, matched 2 keys, wrote 2 rows","party":"bob","next":"","detail":""},"public":"left a note, which stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:both.csv',CAST('"both"' AS BLOB));
INSERT INTO "records" VALUES('tables','both',CAST('{"domain":"bob","name":"both","uri":"both.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double","verbatim":true},"columns":[{"name":"id"}],"written_by":"psi-m94cwwq","written_in":"32e0d5097702562c"}' AS BLOB));
INSERT INTO "records" VALUES('runs','32e0d5097702562c',CAST('{"job_id":"32e0d5097702562c","job":"psi-m94cwwq","number":1,"digest":"b41eb7c878701617102cdcf095a9bbc9a2738d6fd8e0bf9b17d20fdb809ef34f","tasks":{"psi":"aa8128df89938e40d7cae5f4fa117567280d2f1223ac6f66dc0316e0be899bfd"},"domains":["alice","bob"],"opened_by":"alice","expires_at":2114142123,"approved_by":"admin","consents":{"bob":{"domain":"bob","job_id":"32e0d5097702562c","run":1,"digest":"b41eb7c878701617102cdcf095a9bbc9a2738d6fd8e0bf9b17d20fdb809ef34f","expires_at":2114142123,"signature":"304402202569e723f9324403808a0765c76497fc8784ab3e12e9a4cd90879d2f1fbd571302206138e3ce877ca96e5facfef98b37d8bb60039b9889d4bab9860c8daf04a61e55"}},"starts":{"psi":{"count":1,"attempt":"32e0d5097702562c-0-1","nodes":1,"succeeded":true}},"started_at":1798782123.5836377}' AS BLOB));
INSERT INTO "records" VALUES('grants','grant-b7e415780361',CAST('{"grant":{"table":"both","to":"alice","name":"grant-b7e415780361","expires_at":null,"uses":5,"components":["psi"],"initiator":"","job":"","config":"","description":{}},"signature":"3046022100c7eb897f8ecfa429fd10340d519a494d237aef62f7806a484335ce567e9b85e0022100f952142ab741a18f9e76c698b286a48e930f9054e54730a05082b70d287c256b"}' AS BLOB));
INSERT INTO "records" VALUES('sql-counts','invitations',CAST('1' AS BLOB));
INSERT INTO "records" VALUES('sql-invitations','1',CAST('{"number":1,"code":"9881e79002a3bb6c0d64f722cdbac8e9a7cad59cb93bc833","charter":{"uid":"528287e091f5e9c24af9387b9bd9d88e","id":"demo","creator":"alice","created_at":"2027-01-01T05:42:04.864259Z","name":"demo","conf":"{\"session_expire_seconds\":\"0\",\"psi_curve_type\":0,\"http_max_payload_size\":\"0\",\"link_recv_timeout_sec\":\"0\",\"link_throttle_window_size\":\"0\",\"link_chunked_send_parallel_size\":\"0\",\"spu_runtime_cfg\":{\"protocol\":\"PROT_INVALID\",\"field\":\"FT_INVALID\"},\"group_by_threshold\":null,\"reveal_group_mark\":false,\"reveal_group_count\":false}"},"members":["alice"],"invitee":"bob","decision":"ACCEPTED"}' AS BLOB));
INSERT INTO "records" VALUES('sql-projects','demo',CAST('{"charter":{"uid":"528287e091f5e9c24af9387b9bd9d88e","id":"demo","creator":"alice","created_at":"2027-01-01T05:42:04.864259Z","name":"demo","conf":"{\"session_expire_seconds\":\"0\",\"psi_curve_type\":0,\"http_max_payload_size\":\"0\",\"link_recv_timeout_sec\":\"0\",\"link_throttle_window_size\":\"0\",\"link_chunked_send_parallel_size\":\"0\",\"spu_runtime_cfg\":{\"protocol\":\"PROT_INVALID\",\"field\":\"FT_INVALID\"},\"group_by_threshold\":null,\"reveal_group_mark\":false,\"reveal_group_count\":false}"},"shares":{"alice":{"tables":[{"name":"ta","owner":"alice","source":"ids","columns":[{"name":"id","type":"string"}]}],"grants":[{"table":"ta","column":"id","party":"bob","level":3}],"members":["alice","bob"]},"bob":{"tables":[{"name":"tb","owner":"bob","source":"ids","columns":[{"name":"id","type":"string"}]}],"grants":[{"table":"tb","column":"id","party":"alice","level":3}]}}}' AS BLOB));
INSERT INTO "records" VALUES('webhooks','chat',CAST('{"url":"http://webhook.invalid","events":["finished"],"secret":"whsec_rL6elCDBcn/wCvzfYC/8yHrnEpbFGupPorHuU6kpmNk=","created_at":"2027-01-01T05:42:06.221742Z","cursor":"41","heard_until":"2027-01-01T05:42:06.221742Z"}' AS BLOB));
INSERT INTO "records" VALUES('audit','head',CAST('[12,"e12136c41a0a5f0cd9f5d3fc4de70292978ca206d64af00a150eca4ba6a078fc"]' AS BLOB));
COMMIT;
