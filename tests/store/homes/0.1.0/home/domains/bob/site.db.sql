BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE records (
	shelf VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (shelf, "key")
);
INSERT INTO "records" VALUES('enrolled','-----BEGIN CERTIFICATE-----
MIIBZDCCAQmgAwIBAgIUJH1LFE1r9JpS2P1Nm2kCqaelcVAwCgYIKoZIzj0EAwIw
DjEMMAoGA1UECgwDYm9iMB4XDTE3MDEwMzA1MTIzMFoXDTQ2MTIyNzA1MTIzMFow
DjEMMAoGA1UECgwDYm9iMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEEVlulsM8
oymqjOvP3oXzLWpdyTbghrrjDZU9JqajMRrUd/AMCo07d74feUWlQpacLqqfWOUV
KU8BGO9+wE2Kd6NFMEMwHQYDVR0OBBYEFF5TRAiQS3pZvf3kB+T+YDvweZd0MBIG
A1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgEGMAoGCCqGSM49BAMCA0kA
MEYCIQDlhe4MyTSY/gZFEfoeADHxtN3BEPoWxaCvGUwIzUMU0gIhAJoNgUIMCHWJ
nCuz2CQOp/Iwe4Yvpukzu1x+JvqF/45I
-----END CERTIFICATE-----
',CAST('"-----BEGIN CERTIFICATE-----\nMIIBZTCCAQugAwIBAgIUAR8MzsP7b7V5hAdewTE5WWKtGu0wCgYIKoZIzj0EAwIw\nDzENMAsGA1UECgwEQGh1YjAeFw0xNzAxMDMwNTEyMzBaFw00NjEyMjcwNTEyMzBa\nMA8xDTALBgNVBAoMBEBodWIwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASu2ROq\nJoJ2ClAxH7grBGh7+Kb4yKwe6/e62LLe2VdfHLjyyk2j6ObTENLDfTjFGrzdoueg\nUqwTup6B9qo84kXFo0UwQzAdBgNVHQ4EFgQUZYK5mjniID+O03mlBlZ8fu8pl8Aw\nEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMCAQYwCgYIKoZIzj0EAwID\nSAAwRQIgaepvvl6a8+4rcaavhxGZo96OiwSPBDEJWl87hDw/toECIQDhWcxiy3Nw\n/cKVlKZ3Er+oEGTdQsnyJoIIMna+1igLeA==\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('claims','data:ids.csv',CAST('"ids"' AS BLOB));
INSERT INTO "records" VALUES('tables','ids',CAST('{"domain":"bob","name":"ids","uri":"ids.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double"},"columns":[{"name":"id"}]}' AS BLOB));
INSERT INTO "records" VALUES('swept','runs',CAST('1798780358.4715366' AS BLOB));
INSERT INTO "records" VALUES('roots','alice',CAST('"-----BEGIN CERTIFICATE-----\nMIIBaDCCAQ2gAwIBAgIUEMd769EVC37BFYJYMOtAWdPkCmcwCgYIKoZIzj0EAwIw\nEDEOMAwGA1UECgwFYWxpY2UwHhcNMTcwMTAzMDUxMjMwWhcNNDYxMjI3MDUxMjMw\nWjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABEjw\nqqXUY603BsB+cNXCTAZxHlcLDfQ/Qq6L/7rB3K9uAAnYtcH4fFH3Our0Ee6PM+NP\nfsunbYLtn7mJPUyqMTyjRTBDMB0GA1UdDgQWBBSPhK+/jJjmT2r3LApNapl9YZUq\nRDASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD\nAgNJADBGAiEAtM62nIO3+WyzvUMXXh78PcoxpfkMpq26FUJgrytx46ECIQDXD+mC\nUX+ZApVcuiUjYZRbdiPjYaMGblutN7t886bzpw==\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('partners','alice',CAST('{"since":"2027-01-01T05:12:38.797010Z","shown":{"root":"-----BEGIN CERTIFICATE-----\nMIIBaDCCAQ2gAwIBAgIUEMd769EVC37BFYJYMOtAWdPkCmcwCgYIKoZIzj0EAwIw\nEDEOMAwGA1UECgwFYWxpY2UwHhcNMTcwMTAzMDUxMjMwWhcNNDYxMjI3MDUxMjMw\nWjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABEjw\nqqXUY603BsB+cNXCTAZxHlcLDfQ/Qq6L/7rB3K9uAAnYtcH4fFH3Our0Ee6PM+NP\nfsunbYLtn7mJPUyqMTyjRTBDMB0GA1UdDgQWBBSPhK+/jJjmT2r3LApNapl9YZUq\nRDASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD\nAgNJADBGAiEAtM62nIO3+WyzvUMXXh78PcoxpfkMpq26FUJgrytx46ECIQDXD+mC\nUX+ZApVcuiUjYZRbdiPjYaMGblutN7t886bzpw==\n-----END CERTIFICATE-----\n","gateway":"http://127.0.0.1:11294"}}' AS BLOB));
INSERT INTO "records" VALUES('withheld','97377c8d283314b3-0-1.2',CAST('{"at":1798780361.0196202,"reason":{"code":"Note","message":"ran ECDH on Curve25519 with the built-in engine; read 2 rows, skipped 0 with an empty key, matched 2 keys, wrote 2 rows","party":"bob","next":"","detail":""},"public":"left a note, which stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:both.csv',CAST('"both"' AS BLOB));
INSERT INTO "records" VALUES('tables','both',CAST('{"domain":"bob","name":"both","uri":"both.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double","verbatim":true},"columns":[{"name":"id"}],"written_by":"psi-94zcdx3","written_in":"97377c8d283314b3"}' AS BLOB));
INSERT INTO "records" VALUES('runs','97377c8d283314b3',CAST('{"job_id":"97377c8d283314b3","job":"psi-94zcdx3","number":1,"digest":"93cbe84ad9bcb144fe4ea101c36d08ad76a40322ab2cb0476d02f06d42503642","tasks":{"psi":"46344589db05778fa647ee853fb9123f728aeeffa1f15fd445d3801979e6efad"},"domains":["alice","bob"],"opened_by":"alice","expires_at":2114140358,"approved_by":"admin","consents":{"bob":{"domain":"bob","job_id":"97377c8d283314b3","run":1,"digest":"93cbe84ad9bcb144fe4ea101c36d08ad76a40322ab2cb0476d02f06d42503642","expires_at":2114140358,"signature":"3045022100e23c29ae4d3ae8cd0d3ec8dd24c1ad75aaf800bdbc33830b26dc0cfbc48babad022053ebbad04985be83d6b4408847eae682c398f143c5a956e684edb0705b1d47f6"}},"starts":{"psi":{"count":1,"attempt":"97377c8d283314b3-0-1","nodes":1,"succeeded":true}},"started_at":1798780358.488912}' AS BLOB));
INSERT INTO "records" VALUES('grants','grant-fb193b11964f',CAST('{"grant":{"table":"both","to":"alice","name":"grant-fb193b11964f","expires_at":null,"uses":5,"components":["psi"],"initiator":"","job":"","config":"","description":{}},"signature":"304502203504d20da98410d29908d659b70589826692df6cfaab6d919d60cd4b0bc557f9022100c35ba0c370eec2657af29d4e8e7db35b7d313a9c027bc9f5391a3a9d9a167523"}' AS BLOB));
INSERT INTO "records" VALUES('sql-counts','invitations',CAST('1' AS BLOB));
INSERT INTO "records" VALUES('sql-invitations','1',CAST('{"number":1,"code":"7f11f379d9a8c76e0bfbfd65f582563a1ca0532985ab3141","charter":{"uid":"f1c48afc440bbd50b05d4e9bd4158118","id":"demo","creator":"alice","created_at":"2027-01-01T05:12:42.327890Z","name":"demo","conf":"{\"session_expire_seconds\":\"0\",\"psi_curve_type\":0,\"http_max_payload_size\":\"0\",\"link_recv_timeout_sec\":\"0\",\"link_throttle_window_size\":\"0\",\"link_chunked_send_parallel_size\":\"0\",\"spu_runtime_cfg\":{\"protocol\":\"PROT_INVALID\",\"field\":\"FT_INVALID\"},\"group_by_threshold\":null,\"reveal_group_mark\":false,\"reveal_group_count\":false}"},"members":["alice"],"invitee":"bob","decision":"ACCEPTED"}' AS BLOB));
INSERT INTO "records" VALUES('sql-projects','demo',CAST('{"charter":{"uid":"f1c48afc440bbd50b05d4e9bd4158118","id":"demo","creator":"alice","created_at":"2027-01-01T05:12:42.327890Z","name":"demo","conf":"{\"session_expire_seconds\":\"0\",\"psi_curve_type\":0,\"http_max_payload_size\":\"0\",\"link_recv_timeout_sec\":\"0\",\"link_throttle_window_size\":\"0\",\"link_chunked_send_parallel_size\":\"0\",\"spu_runtime_cfg\":{\"protocol\":\"PROT_INVALID\",\"field\":\"FT_INVALID\"},\"group_by_threshold\":null,\"reveal_group_mark\":false,\"reveal_group_count\":false}"},"shares":{"alice":{"tables":[{"name":"ta","owner":"alice","source":"ids","columns":[{"name":"id","type":"string"}]}],"grants":[{"table":"ta","column":"id","party":"bob","level":3}],"members":["alice","bob"]},"bob":{"tables":[{"name":"tb","owner":"bob","source":"ids","columns":[{"name":"id","type":"string"}]}],"grants":[{"table":"tb","column":"id","party":"alice","level":3}]}}}' AS BLOB));
INSERT INTO "records" VALUES('webhooks','chat',CAST('{"url":"http://webhook.invalid","events":["finished"],"secret":"whsec_/uFmI8+9tOSdlhO/S9AJaUbCcDcpEQUwY2DnlCsJ5bA=","created_at":"2027-01-01T05:12:47.517942Z","cursor":"39","heard_until":"2027-01-01T05:12:47.517942Z"}' AS BLOB));
INSERT INTO "records" VALUES('audit','head',CAST('[12,"72fd261fa1808e4622da46d55a0583838d0c7c96e1f8967823a4cbd4739ea49f"]' AS BLOB));
COMMIT;
